//! JSON Pointers, merged into a tree so that one pass over a document serves them all.

use compact_str::CompactString;
use paystile_ledger::Pointer;

use super::names;

/// A position in a document that some pointer leads to or through.
pub type NodeId = usize;

pub const ROOT: NodeId = 0;

#[derive(Debug)]
pub struct Tree {
    nodes: Vec<Node>,
    /// Whether the length of the text under some node is wanted.
    pub measures_text: bool,
}

#[derive(Debug, Default)]
pub struct Node {
    pub key: String,
    pub folded_key: CompactString,
    parent: NodeId,
    children: Vec<NodeId>,
}

impl Default for Tree {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], measures_text: false }
    }
}

impl Tree {
    pub fn add(&mut self, pointer: &Pointer) -> NodeId {
        pointer.keys().fold(ROOT, |parent, key| {
            self.child(parent, key.as_bytes()).unwrap_or_else(|| {
                let id = self.nodes.len();
                self.nodes.push(Node { folded_key: names::fold(&key), key, parent, children: Vec::new() });
                self.nodes[parent].children.push(id);
                id
            })
        })
    }

    pub fn children(&self, parent: NodeId) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes[parent].children.iter().map(|&id| (id, &self.nodes[id]))
    }

    pub fn has_children(&self, parent: NodeId) -> bool {
        !self.nodes[parent].children.is_empty()
    }

    pub fn child(&self, parent: NodeId, key: &[u8]) -> Option<NodeId> {
        self.children(parent).find(|(_, node)| node.key.as_bytes() == key).map(|(id, _)| id)
    }

    pub fn add_text(&mut self, pointer: &Pointer) -> NodeId {
        self.measures_text = true;
        self.add(pointer)
    }

    /// The other nodes whose keys some parser takes for this one's.
    pub fn lookalikes(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let own = &self.nodes[node];
        let is_alike = move |&(id, other): &(NodeId, &Node)| id != node && other.folded_key == own.folded_key;
        self.children(own.parent).filter(move |sibling| node != ROOT && is_alike(sibling)).map(|(id, _)| id)
    }

    /// The node, and every node that leads to it.
    pub fn lineage(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| (node != ROOT).then(|| self.nodes[node].parent))
    }
}
