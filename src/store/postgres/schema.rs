//! Versioned migrations. Add a file for each change, and never edit one that was released.

use tokio_postgres::error::SqlState;

use super::connections::Connections;
use crate::store::{Result, StoreError};

const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];

const VERSIONS: &str =
    "CREATE TABLE IF NOT EXISTS nearveil_migrations (version integer PRIMARY KEY)";

pub fn migrate(connections: &Connections) -> Result<()> {
    connections.run(async |client| {
        match client.batch_execute(VERSIONS).await {
            // Another node is starting too, and has just made it.
            Err(error)
                if [
                    SqlState::UNIQUE_VIOLATION,
                    SqlState::DUPLICATE_TABLE,
                    SqlState::DUPLICATE_OBJECT,
                ]
                .iter()
                .any(|code| error.code() == Some(code)) => {}
            outcome => outcome?,
        }
        let newest = client.query_one("SELECT max(version) FROM nearveil_migrations", &[]).await?;
        let (found, known) = (newest.get::<_, Option<i32>>(0).unwrap_or(0), MIGRATIONS.len());
        if found as usize > known {
            return Err(StoreError::Refused(format!(
                "its tables have version {found}, and this version reads {known}; upgrade nearveil"
            )));
        }
        for (version, sql) in (1i32..).zip(MIGRATIONS).skip(found as usize) {
            // Of several nodes one inserts the version, and the others wait for it to commit.
            let transaction = client.transaction().await?;
            let claim = "INSERT INTO nearveil_migrations VALUES ($1) ON CONFLICT DO NOTHING";
            if transaction.execute(claim, &[&version]).await? == 1 {
                transaction.batch_execute(sql).await?;
            }
            transaction.commit().await?;
        }
        Ok(())
    })
}
