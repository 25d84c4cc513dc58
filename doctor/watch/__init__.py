"""Making a user's build obey the plan."""
