"""What each bot's learner gains, from labels of several kinds."""
