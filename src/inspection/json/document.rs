//! What the pointers found in one JSON document, and where other parsers might find something else.

use std::ops::Range;

use paystile_ledger::{Doubt, Text, Value};

use crate::inspection::names::Sent;
use crate::inspection::tree::{Node, NodeId, Tree};

#[derive(Default)]
pub struct Document {
    /// In the order in which the values ended. A member that is repeated has its last value.
    pub found: Vec<Found>,
    doubts: Vec<(NodeId, Doubt)>,
}

pub struct Found {
    pub node: NodeId,
    pub value: Value,
    /// Its place among all the bytes that the scanner was fed.
    pub span: Range<usize>,
    /// The bytes of text in its strings, at any depth.
    pub text_length: u64,
}

impl Document {
    pub fn at(&self, node: NodeId) -> Option<&Found> {
        self.found.iter().find(|found| found.node == node)
    }

    /// A doubt about the node, or about one that leads to it.
    pub fn doubt(&self, tree: &Tree, node: NodeId) -> Option<Doubt> {
        self.doubts.iter().find(|(at, _)| tree.lineage(node).any(|own| own == *at)).map(|&(_, doubt)| doubt)
    }

    pub(super) fn clear(&mut self) {
        self.found.clear();
        self.doubts.clear();
    }

    pub(super) fn add(&mut self, found: Found) {
        self.found.retain(|earlier| earlier.node != found.node);
        self.found.push(found);
    }

    /// `member` is the node that the key leads to, if any.
    pub(super) fn check_key(&mut self, tree: &Tree, object: NodeId, key: &[u8], member: Option<NodeId>) {
        match member {
            Some(member) if self.at(member).is_some() => self.note(member, Doubt::Repeated),
            Some(_) => {}
            // JavaScript can make the members of `__proto__` those of the object. A long key is not known in full.
            None if key == b"__proto__" || key.len() > Text::LONGEST => {
                self.note_children(tree, object, Doubt::SimilarName, |_| true);
            }
            None if key.is_empty() => {}
            None => {
                let sent = Sent::new(str::from_utf8(key).unwrap_or_default());
                self.note_children(tree, object, Doubt::SimilarName, |child| {
                    sent.resembles(&child.folded_key)
                });
            }
        }
    }

    /// Servers may read a list as a batch or by position, and may parse a string as JSON again.
    pub(super) fn check_container(&mut self, tree: &Tree, node: NodeId, value: &Value) {
        let is_json = |text: &Text| text.is_cut || text.start.trim_start().starts_with(['{', '[', '"']);
        match value {
            Value::List { items: 1.. } => {
                self.note_children(tree, node, Doubt::WrongContainer, |child| {
                    child.key.parse::<u64>().is_err()
                });
            }
            Value::Text(text) if is_json(text) => {
                self.note_children(tree, node, Doubt::WrongContainer, |_| true)
            }
            _ => {}
        }
    }

    fn note_children(&mut self, tree: &Tree, parent: NodeId, doubt: Doubt, applies: impl Fn(&Node) -> bool) {
        for (child, _) in tree.children(parent).filter(|(_, child)| applies(child)) {
            self.note(child, doubt);
        }
    }

    fn note(&mut self, node: NodeId, doubt: Doubt) {
        if self.doubts.iter().all(|&(noted, _)| noted != node) {
            self.doubts.push((node, doubt));
        }
    }
}
