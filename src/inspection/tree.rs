//! JSON Pointers, merged into a tree so that one pass over a document serves them all.

use compact_str::CompactString;
use paystile_ledger::Pointer;

use super::names;

/// A position in a document that some pointer leads to or through.
pub type NodeId = usize;

pub const ROOT: NodeId = 0;

#[derive(Debug)]
pub struct Tree(Vec<Node>);

#[derive(Debug, Default)]
pub struct Node {
    pub key: String,
    pub folded_key: CompactString,
    parent: NodeId,
    children: Vec<NodeId>,
}

impl Default for Tree {
    fn default() -> Self {
        Self(vec![Node::default()])
    }
}

impl Tree {
    pub fn add(&mut self, pointer: &Pointer) -> NodeId {
        pointer.keys().fold(ROOT, |parent, key| {
            self.child(parent, key.as_bytes()).unwrap_or_else(|| {
                let id = self.0.len();
                self.0.push(Node { folded_key: names::fold(&key), key, parent, children: Vec::new() });
                self.0[parent].children.push(id);
                id
            })
        })
    }

    pub fn children(&self, parent: NodeId) -> impl Iterator<Item = (NodeId, &Node)> {
        self.0[parent].children.iter().map(|&id| (id, &self.0[id]))
    }

    pub fn has_children(&self, parent: NodeId) -> bool {
        !self.0[parent].children.is_empty()
    }

    pub fn child(&self, parent: NodeId, key: &[u8]) -> Option<NodeId> {
        self.children(parent).find(|(_, node)| node.key.as_bytes() == key).map(|(id, _)| id)
    }

    /// The node, and every node that leads to it.
    pub fn lineage(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| (node != ROOT).then(|| self.0[node].parent))
    }
}
