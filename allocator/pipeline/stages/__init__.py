"""The stages, in the order in which a workload meets them. To add one, write its module and list it here."""

from allocator.pipeline.stage import Stage
from allocator.pipeline.stages.karpenter import KarpenterStage
from allocator.pipeline.stages.kueue import KueueStage
from allocator.pipeline.stages.policy import PolicyStage
from allocator.pipeline.stages.quota import QuotaStage

STAGES: list[type[Stage]] = [PolicyStage, KueueStage, QuotaStage, KarpenterStage]
