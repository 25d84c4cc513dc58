"""What gpudoctor knows: rules, trials, version tables and operator tests."""

from pathlib import Path

FOLDER = Path(__file__).resolve().parent
