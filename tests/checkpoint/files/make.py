"""Writes the files in this folder. Run it here, with real PaddlePaddle 3.3.1."""

import paddle

layer = paddle.nn.Linear(2, 3)
layer.weight.set_value(paddle.arange(6, dtype="float32").reshape([2, 3]))
paddle.save(layer.state_dict(), "linear.pdparams")
paddle.save(layer.state_dict(), "linear_protocol2.pdparams", protocol=2)

schedule = paddle.optimizer.lr.StepDecay(0.1, 1, gamma=0.5)
adam = paddle.optimizer.Adam(schedule, parameters=layer.parameters())
for step in range(3):
    if step == 2:
        paddle.save(layer.state_dict(), "step2.pdparams")
        paddle.save(adam.state_dict(), "step2.pdopt")
    layer(paddle.ones([1, 2])).square().sum().backward()
    adam.step()
    adam.clear_grad()
    schedule.step()
paddle.save(layer.state_dict(), "step3.pdparams")

half = paddle.to_tensor([1.5, -2.0], "bfloat16")
half.name = "half"
paddle.save({"epoch": 3, "items": [half, (half.get_tensor(), "text")]}, "nested.pd")

rows = paddle.arange(6).reshape([3, 2]).clone()
rows.get_tensor().set_lod([[0, 1, 3]])
paddle.save(rows, "rows.pdtensor", use_binary_format=True)
