"""Scheduling, worker processes and recovery."""
