"""The closed loop: writes advice to the setpoints, under guard."""
