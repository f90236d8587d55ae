//! A record that exists once in the store, and knows whether it has to be written.

use std::ops::Deref;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::{Store, Stored};

#[derive(Clone)]
pub(super) struct Singleton<T> {
    name: &'static str,
    value: T,
    is_unsaved: bool,
}

impl<T: Serialize + DeserializeOwned> Singleton<T> {
    pub fn load(store: &Store, name: &'static str) -> Stored<Singleton<T>>
    where
        T: Default,
    {
        Ok(Singleton { name, value: store.fact(name)?.unwrap_or_default(), is_unsaved: false })
    }

    /// For a simulation, which never flushes.
    pub fn unstored(value: T) -> Singleton<T> {
        Singleton { name: "", value, is_unsaved: false }
    }

    pub fn edit(&mut self) -> &mut T {
        self.is_unsaved = true;
        &mut self.value
    }

    /// For a change that is not worth a write of its own.
    pub fn edit_in_memory(&mut self) -> &mut T {
        &mut self.value
    }

    pub fn flush(&mut self, store: &Store) -> Stored {
        if std::mem::take(&mut self.is_unsaved) {
            store.set_fact(self.name, &self.value)?;
        }
        Ok(())
    }
}

impl<T> Deref for Singleton<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
