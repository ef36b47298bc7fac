"""Root cause analysis. A root cause is anomalous given its parents, and a symptom is anomalous only marginally."""
