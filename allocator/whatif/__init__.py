"""Would this workload run, and what would these changes do?"""
