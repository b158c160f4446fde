//! redb's transactions and tables, watched. Every write goes through these, which is how the store
//! knows its live bytes, and how a copy in progress learns what has changed behind it.

use std::borrow::Borrow;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::{Bound, Deref};

use redb::{
    AccessGuard, Cursor, Key, KeyRange, Range, ReadableTable, ReadableTableMetadata, Result,
    TableDefinition, TableError, TableHandle, TableStats, Value,
};

/// The keys that have been written or removed, by table.
#[derive(Default)]
pub struct Journal {
    pub keys: HashMap<String, Vec<Vec<u8>>>,
    pub length: usize,
}

pub struct WriteTransaction<'j> {
    inner: redb::WriteTransaction,
    journal: Option<&'j RefCell<Journal>>,
    growth: Cell<i64>,
}

impl<'j> WriteTransaction<'j> {
    pub fn begin(
        database: &redb::Database,
        journal: Option<&'j RefCell<Journal>>,
    ) -> Result<Self, redb::TransactionError> {
        let mut inner = database.begin_write()?;
        // A second sync buys a reopen that takes milliseconds at any size, and two-phase commit.
        inner.set_quick_repair(true);
        Ok(Self { inner, journal, growth: Cell::new(0) })
    }

    pub fn open_table<K: Key + 'static, V: Value + 'static>(
        &self,
        definition: TableDefinition<K, V>,
    ) -> Result<Table<'_, K, V>, TableError> {
        let inner = self.inner.open_table(definition)?;
        Ok(Table { inner, journal: self.journal, growth: &self.growth })
    }

    /// The bytes of keys and values that it has added, less those that it has removed.
    pub fn growth(&self) -> i64 {
        self.growth.get()
    }

    pub fn commit(self) -> Result<(), redb::CommitError> {
        self.inner.commit()
    }
}

impl Deref for WriteTransaction<'_> {
    type Target = redb::WriteTransaction;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

pub struct Table<'t, K: Key + 'static, V: Value + 'static> {
    inner: redb::Table<'t, K, V>,
    journal: Option<&'t RefCell<Journal>>,
    growth: &'t Cell<i64>,
}

impl<K: Key + 'static, V: Value + 'static> Table<'_, K, V> {
    pub fn insert<'k, 'v>(
        &mut self,
        key: impl Borrow<K::SelfType<'k>>,
        value: impl Borrow<V::SelfType<'v>>,
    ) -> Result<Option<AccessGuard<'_, V>>> {
        let (key_size, growth) = (self.note(key.borrow()), self.growth);
        growth.update(|sum| sum + key_size + size::<V>(value.borrow()));
        let old = self.inner.insert(key, value)?;
        Ok(old.inspect(|old| growth.update(|sum| sum - key_size - size::<V>(&old.value()))))
    }

    pub fn remove<'k>(
        &mut self,
        key: impl Borrow<K::SelfType<'k>>,
    ) -> Result<Option<AccessGuard<'_, V>>> {
        let (key_size, growth) = (self.note(key.borrow()), self.growth);
        let old = self.inner.remove(key)?;
        Ok(old.inspect(|old| growth.update(|sum| sum - key_size - size::<V>(&old.value()))))
    }

    /// Journals a key, and returns its size.
    fn note(&self, key: &K::SelfType<'_>) -> i64 {
        if let Some(journal) = self.journal {
            let mut journal = journal.borrow_mut();
            let keys = journal.keys.entry(self.inner.name().to_owned()).or_default();
            keys.push(K::as_bytes(key).as_ref().to_vec());
            journal.length += 1;
        }
        size::<K>(key)
    }
}

fn size<V: Value>(value: &V::SelfType<'_>) -> i64 {
    let length = V::fixed_width().unwrap_or_else(|| V::as_bytes(value).as_ref().len());
    length.try_into().unwrap_or(i64::MAX)
}

impl<K: Key + 'static, V: Value + 'static> ReadableTableMetadata for Table<'_, K, V> {
    fn stats(&self) -> Result<TableStats> {
        self.inner.stats()
    }

    fn len(&self) -> Result<u64> {
        self.inner.len()
    }
}

type Entry<'a, K, V> = Option<(AccessGuard<'a, K>, AccessGuard<'a, V>)>;

impl<K: Key + 'static, V: Value + 'static> ReadableTable<K, V> for Table<'_, K, V> {
    fn get<'a>(&self, key: impl Borrow<K::SelfType<'a>>) -> Result<Option<AccessGuard<'_, V>>> {
        self.inner.get(key)
    }

    fn range(&self, range: impl KeyRange<K>) -> Result<Range<'_, K, V>> {
        self.inner.range(range)
    }

    fn first(&self) -> Result<Entry<'_, K, V>> {
        self.inner.first()
    }

    fn last(&self) -> Result<Entry<'_, K, V>> {
        self.inner.last()
    }

    fn lower_bound<'a>(
        &self,
        bound: Bound<impl Borrow<K::SelfType<'a>>>,
    ) -> Result<Cursor<'_, K, V>> {
        self.inner.lower_bound(bound)
    }

    fn upper_bound<'a>(
        &self,
        bound: Bound<impl Borrow<K::SelfType<'a>>>,
    ) -> Result<Cursor<'_, K, V>> {
        self.inner.upper_bound(bound)
    }
}
