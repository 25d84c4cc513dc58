"""The plan: the one build configuration, and how a build is made to obey it."""
