import pytest
import torch
import transformers
from flex_support import PATTERNS, Attention, causal, tensors
from support import assert_same, exported
from torch.export import Dim
from torch.nn.attention.flex_attention import (
    AuxRequest,
    BlockMask,
    create_block_mask,
    flex_attention,
)

import rushlight

NAMES = ["query", "key", "value"]


@torch.no_grad()
def loaded(function, *inputs, **options):
    return rushlight.load(exported(function, *inputs, **options))


def assert_gradients(model, module, inputs):
    leaves = dict(zip(NAMES, (x.clone().requires_grad_() for x in inputs), strict=True))
    expected = module.written_out(**leaves)
    leaves["bias"], cotangent = module.bias, torch.randn_like(expected)
    slopes = torch.autograd.grad(expected, [*leaves.values()], cotangent, materialize_grads=True)
    tape = model.tape(list(leaves))
    assert_same(tape(*inputs), expected.detach())
    assert_same(tape.backward({"0": cotangent}), dict(zip(leaves, slopes, strict=True)))


@pytest.mark.parametrize("name", PATTERNS)
def test_values_and_gradients_of_each_pattern(name):
    inputs = tensors(300, 290, key_heads=2)
    module = Attention(*PATTERNS[name], prebuilt=inputs[:2])
    model = loaded(module, *inputs)
    with torch.no_grad():
        assert_same(model(*inputs), module(*inputs))
    assert_gradients(model, module, inputs)


@pytest.mark.parametrize("per_head", [False, True])
def test_a_mask_built_in_the_graph_for_any_length(per_head):
    def mask(m, b, h, q, k):
        return (q - k).abs() < (20 + 30 * h + b if per_head else 20)

    module = Attention(PATTERNS["relative_bias"][0], mask, per_head=per_head, block=128)
    queries, keys = {2: Dim.DYNAMIC}, {2: Dim.DYNAMIC}
    model = loaded(module, *tensors(200, 150), dynamic_shapes=[queries, keys, keys])
    for inputs in tensors(200, 150), tensors(130, 390), tensors(384, 256):
        assert_same(model(*inputs), module.written_out(*inputs).detach())
    assert_gradients(model, module, tensors(300, 140))


def test_a_mask_passed_as_tensors_hides_the_blocks_that_it_leaves_out():
    def attend(query, key, value, counts, indices):
        mask = BlockMask.from_kv_blocks(counts, indices, BLOCK_SIZE=32, mask_mod=causal)
        return flex_attention(query, key, value, block_mask=mask)

    counts = torch.tensor([[[1, 1, 2]]], dtype=torch.int32)
    indices = torch.tensor([[[[0, 1, 2], [1, 0, 2], [2, 0, 1]]]], dtype=torch.int32)
    inputs = tensors(96, 96)
    module = Attention(mask=lambda m, b, h, q, k: (q >= k) & (q // 32 % 2 == k // 32 % 2))
    model = loaded(attend, *inputs, counts, indices)
    assert_same(model(*inputs, counts, indices), module.written_out(*inputs))
    with pytest.raises(rushlight.RunError, match="block"):
        model(*inputs, counts, indices + 7)


def test_the_log_sum_exp_and_its_gradient():
    inputs = tensors()
    module = Attention(*PATTERNS["alibi"], prebuilt=inputs[:2])

    def log_sums(query, key, value):
        asked = AuxRequest(lse=True)
        return flex_attention(query, key, value, module.score, module.prebuilt, return_aux=asked)

    model = loaded(lambda query, key, value: log_sums(query, key, value)[1].lse, *inputs)
    query = inputs[0].clone().requires_grad_()
    expected = module.scores(query, inputs[1]).logsumexp(3)
    slopes = {"query": torch.autograd.grad(expected.sum(), query)[0]}
    assert_same(model.gradient("query")(*inputs), (expected.detach(), slopes))


def test_second_order():
    inputs = tensors(20, 20, dtype=torch.float64)
    module = Attention(PATTERNS["soft_cap"][0], PATTERNS["causal"][1], prebuilt=inputs[:2])
    tape = loaded(module, *inputs).gradient("query").tape("query", outputs="grad.query")
    tape(*inputs)
    direction = torch.randn_like(inputs[0])
    _, expected = torch.autograd.functional.vhp(
        lambda query: module.written_out(query, *inputs[1:]).sum(), inputs[0], direction
    )
    assert_same(tape.backward({"grad.query": direction})["query"], expected)


@pytest.mark.parametrize(("dtype", "limit"), [(torch.float16, 2e-3), (torch.bfloat16, 2e-2)])
def test_narrow_floats(dtype, limit):
    inputs = tensors(dtype=dtype)
    module = Attention(*PATTERNS["alibi"])
    expected = module.written_out(*(x.float() for x in inputs)).to(dtype)
    torch.testing.assert_close(loaded(module, *inputs)(*inputs), expected, rtol=limit, atol=limit)


def test_a_decoder_runs_from_its_file(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 50}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2}
    decoder = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes)).eval()
    ids = torch.randint(50, (1, 150))
    with torch.no_grad():
        expected = decoder(ids, use_cache=False).logits
        decoder.set_attn_implementation("flex_attention")
        program = torch.export.export(decoder, (ids,), {"use_cache": False})
    assert "higher_order.flex_attention" in str(program)
    rushlight.save(program, tmp_path / "decoder.pt2")
    assert_same(rushlight.load(tmp_path / "decoder.pt2")(ids, use_cache=False).logits, expected)


def test_a_mask_for_other_lengths_is_refused():
    mask = create_block_mask(causal, None, None, 70, 70, "cpu")
    inputs = tensors()
    with torch.no_grad():
        program = exported(lambda q, k, v: flex_attention(q, k, v, block_mask=mask), *inputs)
    (node,) = program.graph.find_nodes(
        op="call_function", target=torch.ops.higher_order.flex_attention
    )
    node.update_arg(4, (69, *node.args[4][1:]))
    with pytest.raises(rushlight.Error, match="block mask is for 69 queries, but there are 70"):
        rushlight.load(program)(*inputs)


def test_an_unsupported_score_function_is_named():
    module = Attention(lambda m, s, b, h, q, k: s + torch.rand_like(s))
    with pytest.raises(rushlight.UnsupportedError, match="rand_like.*score function"):
        loaded(module, *tensors())


def test_an_index_outside_a_captured_tensor_is_an_error():
    inputs = tensors()
    model = loaded(Attention(lambda m, s, b, h, q, k: s + m.bias[h, q * k]), *inputs)
    with pytest.raises(rushlight.RunError, match="400"):
        model(*inputs)


def test_a_block_mask_as_an_input_is_refused():
    inputs, mask = tensors(), create_block_mask(causal, None, None, 70, 70, "cpu")
    model = loaded(lambda q, k, v, mask: flex_attention(q, k, v) + mask, *inputs, torch.ones(1))
    with pytest.raises(rushlight.InputError, match="BlockMask.*tensors"):
        model(*inputs, mask)
