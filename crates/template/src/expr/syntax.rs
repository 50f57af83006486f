//! A parsed expression. Runs of operators, links and statements are lists, so the tree is only as deep
//! as the text's brackets, and the parser's depth limit bounds every recursion over it.

use super::function::Function;
use super::operator::Operator;
use super::predicate::Predicate;
use super::value::Value;

pub struct Program {
    pub root: Node,
    pub references: Vec<Reference>,
}

/// A variable that an expression reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// Its dotted name, as far as that is written out: `tasks['a-b'].status` is `tasks.a-b.status`.
    pub path: String,
    /// It is read with `?.` or left of `??`, so it need not exist.
    pub optional: bool,
}

pub enum Node {
    Literal(Value),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    /// An index into [`Program::references`], and the links that follow that path.
    Variable(usize, Vec<Link>),
    /// A `let`, counted from the outermost in scope.
    Local(usize),
    Pointer(Pointer),
    Access(Box<Node>, Vec<Link>),
    Call(Call),
    Unary(Unary, Box<Node>),
    /// A value, and what is done to it from left to right.
    Fold(Box<Node>, Vec<Step>),
    /// The first branch whose condition holds, or else the last node.
    Choice(Vec<(Node, Node)>, Box<Node>),
    /// Statements, and the result.
    Block(Vec<Statement>, Box<Node>),
}

/// `#`, `#index` and `#acc` of the innermost closure.
#[derive(Clone, Copy)]
pub enum Pointer {
    Item,
    Index,
    Accumulator,
}

#[derive(Clone, Copy)]
pub enum Unary {
    Not,
    Minus,
    Plus,
}

pub struct Link {
    /// Written with `?.`: nil ends the whole chain.
    pub optional: bool,
    pub kind: LinkKind,
}

pub enum LinkKind {
    Key(Node),
    Slice(Option<Node>, Option<Node>),
    Method(Call),
}

/// After a pipe or as a method, the first argument is not among `arguments`.
pub struct Call {
    pub callee: Callee,
    pub arguments: Vec<Node>,
}

#[derive(Clone, Copy)]
pub enum Callee {
    Function(&'static Function),
    /// Its second argument is a closure.
    Predicate(&'static Predicate),
}

pub enum Step {
    Binary {
        operator: Operator,
        negated: bool,
        right: Node,
    },
    /// `a < b <= c`, which is `a < b && b <= c`.
    Ordered(Vec<(Operator, Node)>),
    And(Node),
    Or(Node),
    /// `a ?: b`: unlike `or`, it takes any value on its right.
    Elvis(Node),
    Coalesce(Node),
    Pipe(Call),
}

pub enum Statement {
    Let(Node),
    Discard(Node),
}
