use sansmcp_core::Result;
use sansmcp_core::internal::method;
use sansmcp_core::model::{Json, JsonObject, Tool};

/// Says which tools of one server are turned off.
pub trait ToolRules: Send + Sync + 'static {
    /// Fails for a tool that is turned off.
    fn check_tool(&self, tool: &str) -> Result<()>;

    /// Called when every tool has been checked.
    fn on_whole_list(&self) {}

    /// Removes the tools that are turned off from a whole list.
    fn retain_allowed(&self, tools: &mut Vec<Tool>) {
        tools.retain(|tool| self.check_tool(&tool.name).is_ok());
        self.on_whole_list();
    }

    /// The same check for a raw request, in which a name may stand twice.
    fn check_request(&self, method: &str, params: &JsonObject) -> Result<()> {
        let names = params
            .iter()
            .filter(|(key, _)| method == method::CALL_TOOL && *key == "name");
        names
            .flat_map(|(_, name)| name.parse::<String>())
            .try_for_each(|name| self.check_tool(&name))
    }

    /// The result of `tools/list` as it came, without the tools that are turned off.
    fn without_denied(&self, result: Json) -> Result<Json> {
        let Some(Ok(mut tools)) = result.get("tools").map(|tools| tools.parse::<Vec<Json>>())
        else {
            return Ok(result);
        };
        let count = tools.len();
        let name = |tool: &Json| tool.get("name")?.parse::<String>().ok();
        tools.retain(|tool| name(tool).is_none_or(|name| self.check_tool(&name).is_ok()));
        if tools.len() == count {
            return Ok(result);
        }
        let mut members: JsonObject = result.parse()?;
        members.insert("tools", Json::new(tools)?);
        Json::new(members)
    }
}
