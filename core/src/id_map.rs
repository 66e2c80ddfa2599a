use alloc::vec::Vec;

/// A map whose keys grow, as the ids of calls and requests do.
///
/// Such keys arrive sorted, so a list does the work of a tree without allocating for each entry.
#[derive(Debug)]
pub struct IdMap<K, V> {
    /// In the order of their keys. That of a removed entry stays for a while, empty.
    slots: Vec<(K, Option<V>)>,
    /// All slots before this one are empty.
    first: usize,
    len: usize,
}

impl<K, V> Default for IdMap<K, V> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            first: 0,
            len: 0,
        }
    }
}

impl<K: Copy + Ord, V> IdMap<K, V> {
    /// Adds an entry whose key it does not have. That is quick if no key, or few, are greater.
    #[inline]
    pub fn push(&mut self, key: K, value: V) {
        self.len += 1;
        match self.slots.last() {
            Some((last, _)) if *last >= key => self.insert_earlier(key, value),
            _ => self.slots.push((key, Some(value))),
        }
    }

    fn insert_earlier(&mut self, key: K, value: V) {
        let position = self.slots.partition_point(|(other, _)| *other < key);
        self.first = self.first.min(position);
        match &mut self.slots[position] {
            (same, empty) if *same == key => *empty = Some(value),
            _ => self.slots.insert(position, (key, Some(value))),
        }
    }

    #[inline]
    fn position(&self, key: K) -> Option<usize> {
        // Replies mostly come in order.
        if self.slots.get(self.first)?.0 == key {
            return Some(self.first);
        }
        // And what has just begun is worked on most.
        if self.slots.last()?.0 == key {
            return Some(self.slots.len() - 1);
        }
        self.slots.binary_search_by_key(&key, |(key, _)| *key).ok()
    }

    /// The value under `key`.
    #[inline]
    pub fn get(&self, key: K) -> Option<&V> {
        self.slots[self.position(key)?].1.as_ref()
    }

    /// The value under `key`, to change.
    #[inline]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        let position = self.position(key)?;
        self.slots[position].1.as_mut()
    }

    /// Takes the value under `key` out.
    #[inline]
    pub fn remove(&mut self, key: K) -> Option<V> {
        let position = self.position(key)?;
        if self.slots.len() == 1 {
            self.len = 0;
            return self.slots.pop()?.1;
        }
        let value = self.slots[position].1.take()?;
        self.len -= 1;
        self.tidy();
        Some(value)
    }

    /// Drops the value under `key` where it is, which spares copying a large one out.
    #[inline]
    pub fn discard(&mut self, key: K) {
        if let Some(position) = self.position(key)
            && let value @ Some(_) = &mut self.slots[position].1
        {
            *value = None;
            self.len -= 1;
            self.tidy();
        }
    }

    fn tidy(&mut self) {
        if self.len == 0 {
            self.first = 0;
            return self.slots.clear();
        }
        if self.slots.len() > 2 * self.len + 16 {
            self.slots.retain(|(_, value)| value.is_some());
            self.first = 0;
        }
        while let Some((_, None)) = self.slots.get(self.first) {
            self.first += 1;
        }
    }

    /// How many entries there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The entries, by their keys.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.slots
            .iter()
            .filter_map(|(key, value)| Some((*key, value.as_ref()?)))
    }

    /// The values, by their keys, to change.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.slots
            .iter_mut()
            .filter_map(|(_, value)| value.as_mut())
    }

    /// The keys of the entries that pass `test`, collected so that the map may change meanwhile.
    pub fn keys_where(&self, mut test: impl FnMut(&V) -> bool) -> Vec<K> {
        self.iter()
            .filter(|(_, value)| test(value))
            .map(|(key, _)| key)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::IdMap;

    #[test]
    fn a_key_may_come_after_a_greater_one() {
        let mut map = IdMap::default();
        [1, 100, 2, 101, 3]
            .into_iter()
            .for_each(|key| map.push(key, -key));
        assert_eq!(map.keys_where(|_| true), [1, 2, 3, 100, 101]);
        assert_eq!((map.remove(100), map.get(3)), (Some(-100), Some(&-3)));
    }

    #[test]
    fn it_agrees_with_a_tree_when_keys_come_and_go_in_any_order() {
        let (mut map, mut tree) = (IdMap::default(), alloc::collections::BTreeMap::new());
        let mut seed = 1_u32;
        for step in 0..20_000 {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            // Few keys, and then more, so that it both empties and fills.
            let key = (seed >> 16) % (1 + step / 200);
            assert_eq!(map.get(key), tree.get(&key));
            if seed >> 29 == 7 {
                map.discard(key);
                tree.remove(&key);
            } else if tree.contains_key(&key) || seed >> 29 != 0 {
                assert_eq!(map.remove(key), tree.remove(&key));
            } else {
                map.push(key, step);
                tree.insert(key, step);
            }
            assert_eq!(map.len(), tree.len());
        }
        assert!(map.iter().eq(tree.iter().map(|(key, value)| (*key, value))));
    }

    #[test]
    fn an_old_entry_does_not_keep_dead_slots_alive() {
        let mut map = IdMap::default();
        map.push(0, "listener");
        for key in 1..10_000 {
            map.push(key, "call");
            assert_eq!(map.remove(key), Some("call"));
            assert_eq!(map.remove(key), None);
        }
        assert_eq!((map.len(), map.get(0)), (1, Some(&"listener")));
        assert!(map.slots.len() < 20);
    }
}
