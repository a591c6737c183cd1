"""The settings and the builder behind MAD4PG, MADDPG, D4PG, DDPG and PIC."""
