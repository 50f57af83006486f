//! A parsed expression. Runs of operators, links and statements are lists, so the tree is only as deep
//! as the text's brackets, and the parser's depth limit bounds every recursion over it.

use super::function::Function;
use super::operator::Operator;
use super::predicate::Predicate;
use super::value::Value;

pub struct Program {
    pub root: Expr,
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

pub enum Expr {
    Literal(Value),
    List(Vec<Expr>),
    Map(Vec<(Expr, Expr)>),
    /// An index into [`Program::references`], and the links that follow that path.
    Variable(usize, Vec<Link>),
    /// A `let`, counted from the outermost in scope.
    Local(usize),
    Pointer(Pointer),
    Access(Box<Expr>, Vec<Link>),
    Call(Call),
    Unary(Unary, Box<Expr>),
    /// A value, and what is done to it from left to right.
    Fold(Box<Expr>, Vec<Operation>),
    /// The first branch whose condition holds, or else the last node.
    Choice(Vec<(Expr, Expr)>, Box<Expr>),
    /// Statements, and the result.
    Block(Vec<Statement>, Box<Expr>),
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
    Key(Expr),
    Slice(Option<Expr>, Option<Expr>),
    Method(Call),
}

/// After a pipe or as a method, the first argument is not among `arguments`.
pub struct Call {
    pub callee: FunctionRef,
    pub arguments: Vec<Expr>,
}

#[derive(Clone, Copy)]
pub enum FunctionRef {
    Function(&'static Function),
    /// Its second argument is a closure.
    Predicate(&'static Predicate),
}

pub enum Operation {
    Binary {
        operator: Operator,
        negated: bool,
        right: Expr,
    },
    /// `a < b <= c`, which is `a < b && b <= c`.
    Ordered(Vec<(Operator, Expr)>),
    And(Expr),
    Or(Expr),
    /// `a ?: b`: unlike `or`, it takes any value on its right.
    Elvis(Expr),
    Coalesce(Expr),
    Pipe(Call),
}

pub enum Statement {
    Let(Expr),
    Discard(Expr),
}
