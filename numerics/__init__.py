"""What several stages compute with: the kernel decorator, frequency grids and probability calibration."""
