"""What users write operator tests with. `gpudoctor` exports it."""
