"""To and from the microscaling formats."""
