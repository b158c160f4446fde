//! Follows many JSON pointers in one pass, building no tree.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// A trie of pointers' steps.
#[derive(Default)]
pub struct Pointers {
    /// The places of those that end here.
    places: Vec<usize>,
    steps: Vec<(String, Pointers)>,
}

type Found<'json> = [Option<&'json RawValue>];

impl Pointers {
    pub fn add(&mut self, pointer: &str, place: usize) {
        let mut node = self;
        for step in pointer.split('/').skip(1) {
            let step = step.replace("~1", "/").replace("~0", "~");
            let at = node.steps.iter().position(|(known, _)| *known == step).unwrap_or_else(|| {
                node.steps.push((step, Self::default()));
                node.steps.len() - 1
            });
            node = &mut node.steps[at].1;
        }
        node.places.push(place);
    }

    /// Puts what each pointer leads to at its place in `found`.
    pub fn find<'json>(
        &self,
        json: &'json str,
        found: &mut Found<'json>,
    ) -> serde_json::Result<()> {
        Walk { node: self, found }.deserialize(&mut serde_json::Deserializer::from_str(json))
    }

    fn step(&self, name: &str) -> Option<&Self> {
        self.steps.iter().find(|(step, _)| step == name).map(|(_, node)| node)
    }
}

struct Walk<'a, 'json> {
    node: &'a Pointers,
    found: &'a mut Found<'json>,
}

impl<'json> DeserializeSeed<'json> for Walk<'_, 'json> {
    type Value = ();

    fn deserialize<D: Deserializer<'json>>(self, json: D) -> Result<(), D::Error> {
        if self.node.places.is_empty() {
            return json.deserialize_any(self);
        }
        let value: &RawValue = serde::Deserialize::deserialize(json)?;
        for &place in &self.node.places {
            self.found[place] = Some(value);
        }
        if self.node.steps.is_empty() {
            return Ok(());
        }
        value.deserialize_any(self).map_err(serde::de::Error::custom)
    }
}

/// A pointer that goes on past a scalar finds nothing.
macro_rules! scalars {
    ($($visit:ident($($type:ty)?)),+) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        }
    )+};
}

impl<'json> Visitor<'json> for Walk<'_, 'json> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'json>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(step) = object.next_key_seed(Step(self.node))? {
            match step {
                Some(node) => object.next_value_seed(Walk { node, found: self.found })?,
                None => drop(object.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'json>>(self, mut array: A) -> Result<(), A::Error> {
        for index in 0_usize.. {
            let item = match self.node.step(&index.to_string()) {
                Some(node) => array.next_element_seed(Walk { node, found: self.found })?,
                None => array.next_element::<IgnoredAny>()?.map(drop),
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    scalars!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );
}

/// Looks a key up without keeping it.
struct Step<'a>(&'a Pointers);

impl<'a, 'json> DeserializeSeed<'json> for Step<'a> {
    type Value = Option<&'a Pointers>;

    fn deserialize<D: Deserializer<'json>>(self, key: D) -> Result<Self::Value, D::Error> {
        key.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Step<'a> {
    type Value = Option<&'a Pointers>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(self.0.step(key))
    }
}
