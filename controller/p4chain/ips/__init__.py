"""Rule files of Snort and Suricata."""
