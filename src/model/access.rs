//! Who may use the cluster, a host, a queue, a project or a parallel environment.

/// Who may use something. Users are named through user sets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub users: Vec<String>,
    pub barred_users: Vec<String>,
    pub projects: Vec<String>,
    pub barred_projects: Vec<String>,
}

impl Access {
    pub fn admits_project(&self, project: Option<&String>) -> bool {
        let listed = |list: &[String]| project.is_some_and(|project| list.contains(project));
        (self.projects.is_empty() || listed(&self.projects)) && !listed(&self.barred_projects)
    }
}
