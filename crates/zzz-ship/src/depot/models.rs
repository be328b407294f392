//! Models: the objects that other homes are believed to have. Each belief is *stated*, if the home itself has exported
//! it, or else only *assumed*.

use anyhow::{Context, Result, ensure};
use rusqlite::{OptionalExtension, TransactionBehavior};
use serde::Serialize;
use zzz_core::guid::{Label, Owner, PublicKey};
use zzz_core::object::Hash;

use super::{Depot, today};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModelId(i64);

pub(crate) enum Belief {
    Stated,
    Assumed,
}

#[derive(Serialize)]
pub struct Model {
    #[serde(skip)]
    pub id: ModelId,
    pub name: String,
    /// Of the home that it is a model of. None if it has been combined.
    pub key: Option<PublicKey>,
    pub stated: i64,
    pub assumed: i64,
}

impl Depot {
    /// By name.
    pub fn models(&self) -> Result<Vec<Model>> {
        let mut query = self.index.prepare(
            "SELECT id, name, key, count(hash) - count(assumed_on), count(assumed_on)
             FROM models LEFT JOIN known ON model = id GROUP BY id ORDER BY name",
        )?;
        let rows = query.query_map((), |row| <(i64, String, Option<String>, i64, i64)>::try_from(row))?;
        let model = |(id, name, key, stated, assumed): (_, _, Option<String>, _, _)| Model {
            id: ModelId(id),
            name,
            key: key.and_then(|key| key.parse().ok()),
            stated,
            assumed,
        };
        Ok(rows.map(|row| row.map(model)).collect::<Result<_, _>>()?)
    }

    /// By its name, or by its home's key or nickname.
    pub fn model(&self, name: &str) -> Result<Model> {
        let key = name.parse::<Owner>().ok().and_then(|owner| self.home.names().key_of(&owner).ok());
        let mut found: Vec<_> = self.models()?;
        found.retain(|model| model.name.eq_ignore_ascii_case(name) || key.is_some() && model.key == key);
        found.sort_by_key(|model| model.name.eq_ignore_ascii_case(name));
        found
            .pop()
            .with_context(|| format!("there is no model named {}; `zzz model ls` lists them", crate::tamed(name)))
    }

    /// A new one is named after `host`, or as near as is free.
    pub(crate) fn model_for(&mut self, key: Option<PublicKey>, host: &str) -> Result<ModelId> {
        let (key, batch) =
            (key.map(String::from), self.index.transaction_with_behavior(TransactionBehavior::Immediate)?);
        let known = batch.query_row("SELECT id FROM models WHERE key = ?", [&key], |row| row.get(0)).optional()?;
        if let Some(id) = known {
            return Ok(ModelId(id));
        }
        let label = host.rsplit(['@', '/']).next().and_then(|host| host.parse::<Label>().ok());
        let name = label.map_or("home".into(), |it| it.to_string());
        let mut names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
        while batch.execute("INSERT OR IGNORE INTO models VALUES (NULL, ?, ?)", (names.next(), &key))? == 0 {}
        let id = batch.last_insert_rowid();
        Ok(batch.commit().map(|()| ModelId(id))?)
    }

    pub(crate) fn rename_model(&mut self, ModelId(id): ModelId, name: &Label) -> Result<()> {
        let renamed = self.index.execute("UPDATE OR IGNORE models SET name = ? WHERE id = ?", (name.as_str(), id))?;
        ensure!(renamed == 1, "another model is named {name}; `zzz model rm {name}` frees the name");
        Ok(())
    }

    pub(crate) fn belief(&self, ModelId(id): ModelId, hash: Hash) -> Result<Option<Belief>> {
        let mut query =
            self.index.prepare_cached("SELECT assumed_on IS NULL FROM known WHERE model = ? AND hash = ?")?;
        let is_stated = query.query_row((id, hash.0), |row| row.get(0)).optional()?;
        Ok(is_stated.map(|is_stated| if is_stated { Belief::Stated } else { Belief::Assumed }))
    }

    /// In order.
    pub fn beliefs(&self, ModelId(id): ModelId, only_stated: bool) -> Result<Vec<Hash>> {
        self.hashes(
            "SELECT hash FROM known WHERE model = ? AND (assumed_on IS NULL OR NOT ?) ORDER BY hash",
            (id, only_stated),
        )
    }

    /// What is stated stays so.
    pub fn assume(&mut self, model: ModelId, hashes: &[Hash]) -> Result<()> {
        self.believe(model, hashes, Some(today()))
    }

    /// In place of all that was believed.
    pub fn state(&mut self, model: ModelId, hashes: &[Hash]) -> Result<()> {
        self.believe(model, hashes, None)
    }

    fn believe(&mut self, ModelId(id): ModelId, hashes: &[Hash], assumed_on: Option<i64>) -> Result<()> {
        let batch = self.index.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if assumed_on.is_none() {
            batch.execute("DELETE FROM known WHERE model = ?", [id])?;
        }
        // It may have been forgotten meanwhile.
        let insert = "INSERT INTO known SELECT id, ?2, ?3 FROM models WHERE id = ?1
            ON CONFLICT DO UPDATE SET assumed_on = ?3 WHERE assumed_on < ?3";
        hashes.iter().try_for_each(|hash| batch.prepare_cached(insert)?.execute((id, hash.0, assumed_on)).map(drop))?;
        Ok(batch.commit()?)
    }

    pub fn forget_model(&mut self, ModelId(id): ModelId) -> Result<()> {
        Ok(self.index.execute("DELETE FROM models WHERE id = ?", [id]).map(drop)?)
    }
}
