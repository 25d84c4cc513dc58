"""The version of gpudoctor, and of the formats that it writes."""

VERSION = "0.3.0"
CONFIG_SCHEMA = 1
REPORT_SCHEMA = 1
RECORD_SCHEMA = 1
