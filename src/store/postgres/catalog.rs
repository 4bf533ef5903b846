//! The collections of a database, by name.

use std::sync::Arc;

use super::connections::query;
use super::generation::PostgresStore;
use super::{Database, Tip};
use crate::privacy::CollectionId;
use crate::store::{Repository, Result, Shard, Store, StoreError, StoredCollection};

/// A collection as the catalog had it at one moment.
#[derive(Clone)]
pub struct Listed {
    pub name: String,
    pub tip: Tip,
    database: Database,
}

impl Database {
    /// Those of `names` that exist, or with `None` all.
    pub fn list(&self, names: Option<&[&str]>) -> Result<Vec<Listed>> {
        const ALL: &str = "
            SELECT name, collection, (
                SELECT token FROM nearveil_logs
                WHERE collection = listed.collection AND partition = -1 AND is_current)
            FROM nearveil_catalog listed";
        let rows = match names {
            Some(names) => self.0.work.query(&format!("{ALL} WHERE name = ANY($1)"), &[&names])?,
            None => self.0.work.query(ALL, &[])?,
        };
        let listed = |row: &tokio_postgres::Row| {
            let id = row.get::<_, &[u8]>(1).try_into();
            let id = id.map_err(|_| StoreError::Damaged("the catalog holds a bad id".into()))?;
            let token = row.get::<_, Option<i64>>(2).unwrap_or_default();
            let tip = Tip { collection: CollectionId(id), token };
            Ok(Listed { name: row.get(0), tip, database: self.clone() })
        };
        rows.iter().map(listed).collect()
    }

    /// Makes `generation` the one that `name` opens, unless another collection has that name.
    pub(super) fn publish(&self, name: &str, id: CollectionId, generation: i64) -> Result<()> {
        let id = &&id.0[..];
        self.0.work.run(async |client| {
            let transaction = client.transaction().await?;
            let sql = "INSERT INTO nearveil_catalog VALUES ($1, $2)
                       ON CONFLICT (name) DO UPDATE SET name = $1 RETURNING collection = $2";
            if !query(&transaction, sql, &[&name, id]).await?[0].get::<_, bool>(0) {
                return Err(StoreError::NameTaken);
            }
            let sql = "UPDATE nearveil_logs SET is_current = true
                       WHERE collection = $1 AND partition = -1 AND generation = $2
                       AND manifest IS NOT NULL AND NOT is_replaced RETURNING 1";
            query(&transaction, sql, &[id, &generation])
                .await?
                .pop()
                .ok_or(StoreError::Outdated)?;
            Ok(transaction.commit().await?)
        })
    }

    /// The server's own records are needed whole on every node.
    pub(super) fn shard_of(&self, name: &str) -> Shard {
        if name == crate::model::CollectionName::ARCHIVE { Shard::WHOLE } else { self.0.shard }
    }
}

impl Repository for Database {
    fn place(&self) -> String {
        self.0.url.to_string()
    }

    fn collections(&self) -> Result<Vec<Arc<dyn StoredCollection>>> {
        Ok(self.list(None)?.into_iter().map(|listed| Arc::new(listed) as _).collect())
    }

    fn clear_leftovers(&self) -> Result<()> {
        self.erase_abandoned()
    }

    fn create(&self, id: CollectionId, name: &str, manifest: &[u8]) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(PostgresStore::create(self, id, name, manifest, None)?))
    }
}

impl Listed {
    fn current(&self) -> Result<PostgresStore> {
        PostgresStore::open(&self.database, self.id(), &self.name)
    }
}

impl StoredCollection for Listed {
    fn place(&self) -> String {
        self.database.place()
    }

    fn id(&self) -> CollectionId {
        self.tip.collection
    }

    fn name(&self) -> Option<String> {
        Some(self.name.clone())
    }

    fn manifest(&self) -> Result<Vec<u8>> {
        Ok(self.current()?.manifest().into())
    }

    fn replace_manifest(&self, manifest: &[u8]) -> Result<()> {
        let sql = "UPDATE nearveil_logs SET manifest = $2
                   WHERE collection = $1 AND partition = -1 AND is_current";
        self.database.0.work.query(sql, &[&&self.id().0[..], &manifest]).map(drop)
    }

    fn open(&self) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(self.current()?))
    }

    fn inspect(&self, look: &mut dyn FnMut(&dyn StoredCollection)) -> Result<()> {
        look(self);
        Ok(())
    }

    fn erase(&self) -> Result<()> {
        self.database.erase_collection(self.id())
    }
}
