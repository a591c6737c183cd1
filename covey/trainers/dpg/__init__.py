"""Deterministic policy gradients: DDPG, D4PG and TD3, their multi-agent forms, PIC and FACMAC."""
