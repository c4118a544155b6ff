"""The search proper. Devices are bit positions here, and sets of devices are integers."""
