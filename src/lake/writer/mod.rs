//! The side of the protocol that writes. A [`lane`] announces files in its log, and then
//! [`publish`]es them. The [`probe`] first proves that a store is fit for that.

pub(super) mod id;
pub(super) mod lane;
pub(super) mod probe;
pub(super) mod publish;
pub(super) mod resumption;
