"""What the step, the coordinator and the learners agree on."""
