"""Answering clinicians: the portal, the scheduler, model containers and batch scoring."""
