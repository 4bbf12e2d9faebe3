//! The admin API's routes. The only way to add one takes its actions, so none can lack a permission.

use std::sync::Arc;

use paystile_engine::{Action, Role};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};

use crate::api::staff::only_for;
use crate::app::App;

#[derive(Default)]
pub struct Routes(OpenApiRouter<Arc<App>>);

impl Routes {
    /// The route is for operators who may do at least one of `actions`.
    pub fn add(
        self,
        actions: &'static [Action],
        (schemas, mut paths, handler): UtoipaMethodRouter<Arc<App>>,
    ) -> Self {
        let roles = Role::ALL.iter().filter(|role| role.require(actions).is_ok()).map(|role| role.as_str());
        let roles = format!("Roles: {}.", Vec::from_iter(roles).join(", "));
        for path in paths.paths.values_mut() {
            for operation in
                [&mut path.get, &mut path.post, &mut path.patch, &mut path.delete].into_iter().flatten()
            {
                let description = operation.description.take().map(|text| text + "\n\n").unwrap_or_default();
                operation.description = Some(description + &roles);
            }
        }
        Self(self.0.routes((schemas, paths, only_for(actions, handler))))
    }

    pub fn merge(self, other: Self) -> Self {
        Self(self.0.merge(other.0))
    }

    pub fn into_router(self) -> OpenApiRouter<Arc<App>> {
        self.0
    }
}
