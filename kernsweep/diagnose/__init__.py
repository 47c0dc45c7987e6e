"""Tests of the device and of the timers themselves."""
