"""The `covey` command. It imports TensorFlow only once its arguments have passed."""
