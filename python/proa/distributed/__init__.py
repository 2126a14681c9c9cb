"""Jobs of several processes: starting them, and exchanging tensors and objects between them."""

from proa._modules import lazy_names

_NAMES = {
    "backend": "ReduceOp",
    "communication": "stream",
    "communication.group": """barrier destroy_process_group get_backend get_group get_rank
        get_world_size init_parallel_env is_available is_initialized new_group wait""",
    "communication.objects": """all_gather_object broadcast_object_list recv_object_list
        scatter_object_list send_object_list""",
    "communication.stream": "all_reduce broadcast gather recv reduce send",
    "communication.tensors": """P2POp all_gather alltoall alltoall_single batch_isend_irecv irecv
        isend reduce_scatter scatter""",
    "control": "DistributedError",
    "environment": "ParallelEnv",
    "fleet.topology": "ParallelMode",
    "flex_checkpoint.loading": "load_state_dict",
    "flex_checkpoint.saving": "save_state_dict",
    "flex_checkpoint.sharded_weight": """ShardedStateDict ShardedWeight build_sharded_state_dict
        shard_weight""",
    "parallel": "DataParallel in_auto_parallel_align_mode",
    "spawning": "spawn",
}
_SOURCES = {name: f"{__name__}.{file}" for file, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_SOURCES)
__getattr__ = lazy_names(__name__, _SOURCES)
