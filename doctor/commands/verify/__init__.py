"""`gpudoctor verify`: replaying a program's launches against its PTX assembled without optimisation."""
