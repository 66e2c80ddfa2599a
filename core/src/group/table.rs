//! Tools in a stable order, by the names that a model knows.

use super::names::name_of;
use super::tool::GroupTool;
use crate::model::Tool;
use crate::prelude::*;
use alloc::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Default)]
pub(super) struct Table {
    /// By server, and then as that lists them, so that the same tools always make the same prompt.
    tools: Vec<GroupTool>,
    by_name: BTreeMap<String, usize>,
}

impl Table {
    pub(super) fn tools(&self) -> &[GroupTool] {
        &self.tools
    }

    pub(super) fn get(&self, name: &str) -> Option<&GroupTool> {
        self.by_name.get(name).map(|at| &self.tools[*at])
    }

    /// Replaces the tools of `server`, and says whether that changed any.
    pub(super) fn set(&mut self, server: &str, tools: Vec<Tool>) -> bool {
        let start = self.tools.partition_point(|tool| *tool.server < *server);
        let old = start..self.tools.partition_point(|tool| *tool.server <= *server);
        let mut names = BTreeSet::new();
        let mut new = Vec::new();
        for tool in tools {
            let is_anothers =
                |name: &String| self.by_name.get(name).is_some_and(|at| !old.contains(at));
            // Only a name that imitates a hash can be taken.
            let mut name = name_of(server, &tool.name);
            let mut tries = 0;
            while is_anothers(&name) || !names.insert(name.clone()) {
                tries += 1;
                name = name_of(server, &format!("{} {tries}", tool.name));
            }
            new.push(GroupTool {
                name,
                server: server.into(),
                tool,
            });
        }
        if self.tools[old.clone()] == new {
            return false;
        }
        // The other servers' names stay, since making them anew for each server would be quadratic.
        for gone in &self.tools[old.clone()] {
            self.by_name.remove(&gone.name);
        }
        for at in self.by_name.values_mut().filter(|at| **at >= old.end) {
            *at = *at - old.len() + new.len();
        }
        let names = new.iter().map(|tool| tool.name.clone());
        self.by_name.extend(names.zip(start..));
        self.tools.splice(old, new);
        true
    }
}
