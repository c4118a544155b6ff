"""The typed report. Its JSON form is public: add keys freely, and never rename or remove one."""
