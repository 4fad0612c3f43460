"""The runtimes, which connect the step and the coordinator to logs, checkpoints and a clock."""
