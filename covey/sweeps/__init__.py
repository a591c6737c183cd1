"""Many runs from one description: agents × environments × settings × seeds."""
