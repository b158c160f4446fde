//! Any table, as rows of bytes, which is all that copying one needs to know.

use std::ops::Bound;

use bytes::Bytes;
use redb::{
    Key, ReadTransaction, ReadableTable, TableDefinition, TableHandle, Value, WriteTransaction,
};
use serde::{Deserialize, Serialize};

use crate::inbox::Result;

/// What one table gains in one step of a copy.
#[derive(Default, Serialize, Deserialize)]
pub struct Rows {
    /// Among the rows that the copy has already passed. One with no value has been removed.
    changed: Vec<(Bytes, Option<Bytes>)>,
    /// The next rows, in order.
    fresh: Vec<(Bytes, Bytes)>,
}

/// How much of a table has been copied.
#[derive(Clone, Default, PartialEq)]
pub enum Reach {
    #[default]
    Nothing,
    Through(Bytes),
    All,
}

pub trait AnyTable {
    fn table_name(&self) -> &str;

    fn create(&self, transaction: &WriteTransaction) -> Result<()>;

    /// The rows with `changed` keys that are within reach, and then as many more as `budget` pays for.
    fn read(
        &self,
        transaction: &ReadTransaction,
        changed: Vec<Vec<u8>>,
        reach: &mut Reach,
        budget: &mut usize,
    ) -> Result<Rows>;

    fn write(&self, transaction: &WriteTransaction, rows: &Rows) -> Result<()>;
}

impl<K: Key + 'static, V: Value + 'static> AnyTable for TableDefinition<'static, K, V> {
    fn table_name(&self) -> &str {
        self.name()
    }

    fn create(&self, transaction: &WriteTransaction) -> Result<()> {
        transaction.open_table(*self)?;
        Ok(())
    }

    fn read(
        &self,
        transaction: &ReadTransaction,
        mut changed: Vec<Vec<u8>>,
        reach: &mut Reach,
        budget: &mut usize,
    ) -> Result<Rows> {
        let (table, mut rows) = (transaction.open_table(*self)?, Rows::default());
        changed.retain(|key| match &*reach {
            Reach::Nothing => false,
            Reach::Through(last) => K::compare(key, last).is_le(),
            Reach::All => true,
        });
        changed.sort_unstable_by(|a, b| K::compare(a, b));
        changed.dedup();
        for key in changed {
            let value = table.get(K::from_bytes(&key))?.map(|value| bytes::<V>(&value.value()));
            rows.changed.push((key.into(), value));
        }

        let reached = reach.clone();
        let after = match &reached {
            Reach::Nothing => Bound::Unbounded,
            Reach::Through(last) => Bound::Excluded(K::from_bytes(last)),
            Reach::All => return Ok(rows),
        };
        let mut entries = table.range((after, Bound::Unbounded))?;
        while *budget > 0 {
            let Some((key, value)) = entries.next().transpose()? else {
                *reach = Reach::All;
                return Ok(rows);
            };
            let (key, value) = (bytes::<K>(&key.value()), bytes::<V>(&value.value()));
            *budget = budget.saturating_sub(key.len() + value.len());
            rows.fresh.push((key, value));
        }
        if let Some((last, _)) = rows.fresh.last() {
            *reach = Reach::Through(last.clone());
        }
        Ok(rows)
    }

    fn write(&self, transaction: &WriteTransaction, rows: &Rows) -> Result<()> {
        let mut table = transaction.open_table(*self)?;
        for (key, value) in &rows.changed {
            match value {
                Some(value) => table.insert(K::from_bytes(key), V::from_bytes(value))?,
                None => table.remove(K::from_bytes(key))?,
            };
        }
        // A cursor fills each page, where inserts would leave it half empty.
        let mut end = table.upper_bound_mut(Bound::<K::SelfType<'_>>::Unbounded)?;
        for (key, value) in &rows.fresh {
            end.insert_before(K::from_bytes(key), V::from_bytes(value))?;
        }
        Ok(end.close()?)
    }
}

fn bytes<V: Value>(value: &V::SelfType<'_>) -> Bytes {
    Bytes::copy_from_slice(V::as_bytes(value).as_ref())
}
