//! Our expression for each of the file's symbols, once it has one.

use std::rc::Rc;

use rushlight_ir::{Expr, OrderedMap, Symbol};

/// Each subgraph gets a clone, which shares what is known and keeps what it learns to itself.
#[derive(Clone, Default)]
pub struct KnownSymbols {
    layers: Vec<Rc<OrderedMap<usize, Expr>>>,
}

impl KnownSymbols {
    pub fn get(&self, symbol: &Symbol) -> Option<Expr> {
        self.layers.iter().find_map(|layer| layer.get(&symbol.index())).cloned()
    }

    /// The first value stays.
    pub fn learn(&mut self, symbol: &Symbol, value: Expr) {
        if self.get(symbol).is_some() {
            return;
        }
        match self.layers.last_mut().and_then(Rc::get_mut) {
            Some(own) => _ = own.insert(symbol.index(), value),
            None => self.layers.push(Rc::new(OrderedMap::from_iter([(symbol.index(), value)]))),
        }
    }
}
