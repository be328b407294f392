//! Reads each definition once, however many of the jobs at hand share it.

use std::collections::HashMap;
use std::rc::Rc;

use zzz_core::definition::Definition;
use zzz_core::object::Hash;
use zzz_store::ledger::{Result, Snapshot};

const MOST_KEPT: usize = 16;

#[derive(Default)]
pub struct Definitions(HashMap<Hash, Rc<Definition>>);

impl Definitions {
    pub fn get(&mut self, ledger: &dyn Snapshot, hash: Hash) -> Result<Rc<Definition>> {
        if let Some(known) = self.0.get(&hash) {
            return Ok(Rc::clone(known));
        }
        if self.0.len() == MOST_KEPT {
            self.0.clear();
        }
        let definition = Rc::new(ledger.definition(hash)?);
        self.0.insert(hash, Rc::clone(&definition));
        Ok(definition)
    }
}
