"""A cluster's Kueue and Karpenter: their settings, the queues and the instance catalogue."""
