"""Reads trace files and generates workloads, as requests interned in one prefix tree."""
