//! Greedy decoding with a two-layer Llama in transformers' static-cache wrapper.

use rushlight::{Model, Options, Result, Session, TensorView, unstable};
use serde::Deserialize;

use crate::support::{first, fixture, floats};

const PROMPT_LENGTH: usize = 4;
const VOCABULARY: usize = 32;

/// What PyTorch gave: the prompt and the tokens after it, and the logits that chose each of those.
#[derive(Deserialize)]
struct Decoded {
    tokens: Vec<i64>,
    logits: Vec<Vec<f32>>,
}

fn decoded() -> Decoded {
    serde_json::from_slice(&std::fs::read(fixture("decoded.json")).unwrap()).unwrap()
}

fn decoder() -> Result<Model> {
    Model::load_with(fixture("decoder.pt2"), Options::new().program("decode"))
}

/// The logits after the last of some tokens.
fn feed(session: &mut Session, tokens: &[i64], start: usize) -> Result<Vec<f32>> {
    let positions = Vec::from_iter((start as i64..).take(tokens.len()));
    let mut logits = first(session.run([
        ("input_ids", TensorView::new(tokens, [1, tokens.len()])?),
        ("cache_position", TensorView::new(&positions, [tokens.len()])?),
    ]));
    Ok(logits.split_off(logits.len() - VOCABULARY))
}

/// Goes on from the logits of the prompt until the cache is full.
fn assert_decodes(session: &mut Session, mut logits: Vec<f32>) -> Result<()> {
    let Decoded { tokens, logits: expected } = decoded();
    for (position, expected) in (PROMPT_LENGTH..).zip(expected) {
        let errors = logits.iter().zip(expected).map(|(got, expected)| (got - expected).abs());
        assert!(
            errors.clone().all(|error| error < 2e-4),
            "{position}: {:?}",
            Vec::from_iter(errors)
        );
        let best = (0..VOCABULARY).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap() as i64;
        assert_eq!(best, tokens[position]);
        if position + 1 < tokens.len() {
            logits = feed(session, &[best], position)?;
        }
    }
    Ok(())
}

#[test]
fn one_token_at_a_time_gives_pytorchs_logits_and_again_after_a_reset() -> Result<()> {
    let mut session = decoder()?.session()?;
    for _ in 0..2 {
        let mut logits = Vec::new();
        for (position, &token) in decoded().tokens[..PROMPT_LENGTH].iter().enumerate() {
            logits = feed(&mut session, &[token], position)?;
        }
        assert_decodes(&mut session, logits)?;
        assert!(floats(&session.state("key_cache_1")?).iter().all(|&key| key != 0.0));
        session.reset();
        assert!(floats(&session.state("key_cache_1")?).iter().all(|&key| key == 0.0));
    }
    Ok(())
}

#[test]
fn one_program_fills_the_cache_that_another_decodes_from() -> Result<()> {
    let models =
        Model::load_programs(fixture("decoder.pt2"), ["prefill", "decode"], Options::new())?;
    let mut prefill = models[0].session()?;
    let mut decode = models[1].session_sharing(&prefill)?;
    let logits = feed(&mut prefill, &decoded().tokens[..PROMPT_LENGTH], 0)?;
    assert_decodes(&mut decode, logits)
}

/// Only the first layer's count of tokens is copied, to the second layer.
#[test]
fn the_cache_is_updated_in_place() -> Result<()> {
    let mut session = decoder()?.session()?;
    for position in 0..3 {
        feed(&mut session, &[7], position)?;
        assert_eq!(unstable::memory_use(&mut session).bytes_copied, size_of::<i64>());
    }
    Ok(())
}
