"""Figures of the generated hardware, from simulation and from open synthesis tools."""
