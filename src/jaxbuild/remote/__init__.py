"""--host: reaches the cluster over SSH, and has `onsite/agent.py` act there."""
