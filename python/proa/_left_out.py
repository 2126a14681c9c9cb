"""The names of Paddle that proa leaves out. Each imports, and says so when it is called."""

from __future__ import annotations

import functools
import re
from typing import Any, NoReturn

# By what to use in their place: "module: names", for any number of modules.
_TABLE = {
    "use a CPU, a GPU or a device plugin, through paddle.device": """
        : XPUPinnedPlace  version: xpu_xccl xpu_xhpc xpu_xre
        static: IpuCompiledProgram IpuStrategy ipu_shard_guard set_ipu_shard xpu_places
        device.custom_device,device.xpu: Event Stream device_count empty_cache max_memory_allocated
          max_memory_reserved memory_allocated memory_reserved reset_max_memory_allocated
          reset_max_memory_reserved synchronize
        device.custom_device: current_stream  device.xpu: memory_total memory_used set_debug_level
        device.custom_device,device.default_backend,device.gpgpu_backend: get_device_properties
        incubate.xpu.resnet_block: ResNetBasicBlock resnet_basic_block""",
    "fetch the files yourself, and read them with paddle.load or a paddle.io.Dataset": """
        hub: help list load load_state_dict_from_url  audio.datasets: ESC50 TESS
        text: Conll05st Imdb Imikolov Movielens UCIHousing WMT14 WMT16
        vision.datasets: Flowers VOC2012""",
    "compose the op from others, or write a paddle.autograd.PyLayer": """
        utils.cpp_extension: CUDAExtension CppExtension get_build_directory load setup
        utils.cpp_extension.extension_utils: load_op_meta_info_and_register_op
        sysconfig: get_include get_lib  base.core.eager: _run_custom_op""",
    "write the model with paddle.jit.save, and convert it with paddle2onnx": "onnx: export",
    "ops are fused as they run; to see their costs, use paddle.profiler or `proa inspect`": """
        api_tracer: api_tracer start_api_tracer  cost_model: CostModel
        base.core: set_prim_eager_enabled  inference: _get_phi_kernel_name
        incubate: inference  incubate.autotune: set_config
        incubate.cc,incubate.cc.compiler: compile  incubate.cc.fuse: by_register matmul
        incubate.cc.typing: DTypeVar DimVar Tensor""",
    "use paddle.grad": """
        autograd.ir_backward: calc_gradient calc_gradient_helper grad
        incubate.autograd: Hessian Jacobian disable_prim enable_prim forward_grad grad jvp vjp""",
    "use the layers and functions of paddle.nn": """
        static: ExponentialMovingAverage WeightNormParamAttr ctr_metric_bundle  static.amp: decorate
        static.nn: bilinear_tensor_product conv2d_transpose conv3d_transpose deform_conv2d
          group_norm instance_norm nce row_conv sequence_conv sequence_expand sequence_first_step
          sequence_last_step sequence_pool sequence_softmax sparse_embedding""",
    "use paddle.static.save_inference_model and load_inference_model": """
        static: deserialize_persistables deserialize_program load_from_file save_to_file""",
    "use paddle.io.DataLoader": "base: DatasetFactory  incubate.multiprocessing: Queue",
    "train the model dense and in floating point": """
        quantization: BaseObserver BaseQuanter PTQ QAT QuantConfig quanter
        quantization.observers: AbsmaxObserver GroupWiseWeightObserver
        quantization.quanters: FakeQuanterWithAbsMaxObserver  nn.quant: Stub
        nn.quant.format: ConvertibleQuantedLayer
        nn.quant.quant_layers: FakeQuantAbsMax FakeQuantChannelWiseAbsMax
          FakeQuantMAOutputScaleLayer FakeQuantMovingAverageAbsMax MAOutputScaleLayer
          MovingAverageAbsMaxScale QuantStub QuantizedColumnParallelLinear QuantizedConv2D
          QuantizedConv2DTranspose QuantizedLinear QuantizedMatmul QuantizedRowParallelLinear
        incubate.asp: add_supported_layer calculate_density decorate prune_model
          reset_excluded_layers set_excluded_layers""",
    "copy with Tensor.cpu(), and keep tensors in float32 or a half dtype": """
        incubate.tensor.manipulation: async_offload async_offload_with_offset create_async_load
        optimizer.fusion_utils: FusionStorageHelper _share_tensor_ipc_meta
        incubate.fp8: deep_gemm""",
    "use paddle.nn.functional.scaled_dot_product_attention or flashmask_attention": """
        incubate.nn.memory_efficient_attention: BlockDiagonalCausalMask
          memory_efficient_attention""",
    "use an optimizer of paddle.optimizer": """
        incubate: LookAhead ModelAverage  incubate.optimizer: LBFGS
        incubate.optimizer.functional: minimize_bfgs minimize_lbfgs""",
    "write it with plain ops and layers, which proa fuses": """
        incubate: graph_khop_sampler graph_reindex graph_sample_neighbors graph_send_recv
          identity_loss segment_max segment_mean segment_min segment_sum
        incubate.nn: FusedBiasDropoutResidualLayerNorm FusedFeedForward
          FusedMultiHeadAttention FusedMultiTransformer FusedTransformerEncoderLayer
        incubate.nn.functional: blha_get_max_len block_multihead_attention
          build_src_rank_and_local_expert_id cal_aux_loss cross_entropy_with_softmax_bwd_w_downcast
          embedding_grad_add_to_ expand_modality_expert_id fast_ln fast_rms_norm fp8_gemm_blockwise
          fp8_quant_blockwise fused_act_dequant fused_bias_dropout_residual_layer_norm
          fused_feedforward fused_multi_head_attention fused_multi_transformer
          fused_stack_transpose_quant
          fused_swiglu_weighted_bwd fused_transpose_split_quant fused_transpose_wlch_split_quant
          fused_weighted_swiglu_act_quant int_bincount masked_multihead_attention moe_combine
          moe_gate_dispatch moe_gate_dispatch_and_quant moe_gate_dispatch_partial_nosoftmaxtopk
          moe_gate_dispatch_permute variable_length_memory_efficient_attention""",
    "pass the transfers to batch_isend_irecv": """
        distributed.communication.batch_isend_irecv: _coalescing_manager""",
    "train with paddle.DataParallel, or with fleet's dp_degree, sharding_degree and mp_degree": """
        distributed: ColWiseParallel ContextParallel ConvParallel CountFilterEntry DistAttr
          DistModel InMemoryDataset LocalLayer Partial Placement PrepareContextParallel
          PrepareLayerInput PrepareLayerOutput ProbabilityEntry ProcessMesh QueueDataset ReduceType
          Replicate RowWiseParallel SequenceParallelBegin SequenceParallelDisable
          SequenceParallelEnable SequenceParallelEnd Shard ShardingStage1 ShardingStage2
          ShardingStage3 ShowClickEntry SplitPoint Strategy create_nccl_config dtensor_from_fn
          enable_auto_dp gloo_barrier gloo_init_parallel_env gloo_release io load_merged_state_dict
          local_map parallelize reshard restart_process_group set_mesh shard_dataloader
          shard_layer shard_optimizer shard_scaler shutdown_process_group split
          to_distributed to_static unshard_dtensor
        distributed,distributed.auto_parallel: shard_tensor
        distributed.auto_parallel._utils: _patch_grads_for_step
        distributed.auto_parallel.interface: recompute
        distributed.auto_parallel.intermediate.parallelize: parallelize_model parallelize_optimizer
        distributed.auto_parallel.local_layer: LocalLayer
        distributed.auto_parallel.ring_attention: shard_seq_load_balance
        distributed,distributed.fleet.auto: get_mesh  distributed.fleet.auto: Strategy create_mesh
        distributed.fleet: MultiSlotStringDataGenerator Role UserDefinedRoleMaker UtilBase
          init_server init_worker is_server is_worker load_model run_server save_persistables
          stop_worker
        distributed.fleet,distributed.fleet.base.role_maker: PaddleCloudRoleMaker
        distributed.fleet.base.topology: EPHybridCommunicateGroup
        distributed.fleet,distributed.fleet.data_generator: MultiSlotDataGenerator
        distributed.fleet.meta_optimizers.dygraph_optimizer.dygraph_sharding_optimizer:
          DygraphShardingOptimizerV2
        distributed.fleet.meta_parallel: LayerSpec LocalSharedLayerDesc PipelineParallel
          ScheduleChunk ScheduleNode build_spec_layer
        distributed.fleet.meta_parallel.pipeline_parallel,distributed.fleet.model: PipelineParallel
        distributed.fleet.meta_parallel.parallel_layers.pp_layers: PipelineLayerChunk
        distributed.fleet.meta_parallel.sharding.group_sharded_optimizer_stage2:
          GroupShardedOptimizerStage2
        distributed.fleet.meta_parallel.sharding.group_sharded_utils: GroupShardedScaler
        distributed.fleet.meta_parallel.zero_bubble_utils: WeightGradStore
        distributed.fleet.util: all_reduce get_file_shard
        distributed.fleet.utils: DistributedInfer HDFSClient LocalFS
        distributed.fsdp.fully_shard: fully_shard
        distributed.fleet.utils.timer_helper: _GPUEventTimer set_timers
        distributed.flex_checkpoint.dcp.load_state_dict: _load_state_dict get_rank_to_read_files
        distributed.flex_checkpoint.dcp.save_state_dict: dedup_key_in_dict
        distributed.flex_checkpoint.dcp.utils: merge_state_dict_metadata
        distributed.passes: PassContext PassManager new_pass
        distributed.ps.the_one_ps: BarrierTable DenseTable GeoSparseTable SparseTable Table
          TensorTable
        distributed.ps.utils.ps_factory: CpuAsyncPsProgramBuilder CpuSyncPsProgramBuilder
          FlPsProgramBuilder GeoPsProgramBuilder GpuPsProgramBuilder HeterAsyncPsProgramBuilder
          NuPsProgramBuilder PsProgramBuilder
        distributed.rpc: get_all_worker_infos get_current_worker_info get_worker_info init_rpc
          rpc_async rpc_sync shutdown
        distributed.sharding: group_sharded_parallel save_group_sharded_model
        distributed.utils.launch_utils: TrainerProc watch_local_trainers
        incubate.distributed.fleet: recompute_hybrid
        incubate.distributed.fleet.fleet_util: FleetUtil GPUPSUtil
        incubate.distributed.fleet.utils: check_pruned_program_vars check_saved_vars_try_dump
          graphviz load_program parse_program program_type_trans save_program
        incubate.distributed.utils.io.dist_save: save save_for_auto_inference
        incubate.distributed.utils.io.save_for_auto: save_for_auto_inference""",
}

#: By full name.
ADVICE = {
    f"proa.{module}.{name}".replace("..", "."): advice
    for advice, text in _TABLE.items()
    for modules, names in re.findall(r"(\S*):((?:\s+\w+(?!\S))+)", text)
    for module in modules.split(",")
    for name in names.split()
}


@functools.cache
def stand_in(full_name: str) -> type:
    """A class, so that a library which only subclasses it or tests for it still imports."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(message)

    module, _, name = full_name.rpartition(".")
    message = f"proa leaves out paddle{full_name.removeprefix('proa')}; {ADVICE[full_name]}"
    return type(name, (), {"__new__": refuse, "__doc__": message, "__module__": module})
