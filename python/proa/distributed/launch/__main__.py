from proa.distributed.launch import launch

launch()
