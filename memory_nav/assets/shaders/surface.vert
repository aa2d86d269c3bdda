#version 330
// Primitives and meshes. A mesh has a style above 0, which selects the parts that get a furniture material.
uniform mat4 world_to_clip;
uniform vec3 eye;
uniform vec4 placement;  // x, y, and the cosine and sine of the yaw
uniform int style;
uniform vec2 materials[MATERIAL_COUNT];  // texture repeats per meter, skirting height
uniform vec3 sun;  // horizontal direction, brightness of vertical faces
uniform vec4 light_frame;  // origin, inverse size

in vec3 position;
in vec3 normal;
in vec4 paint;  // RGB from 0 to 255, and a primitive's material or a mesh's part

out vec3 world;
out vec4 coordinates;  // in the material's texture, and in the light map
out vec4 color;  // the vertex's own, and the weight of the texture
out vec2 shading;  // diffuse and specular
flat out vec2 surface;  // material, skirting height

void main() {
    mat2 rotation = mat2(placement.z, placement.w, -placement.w, placement.z);
    world = vec3(rotation * position.xy + placement.xy, position.z);
    gl_Position = world_to_clip * vec4(world, 1.0);
#if defined(PASS_GROUND) || defined(PASS_GLOSSY)
    // The floor is behind all else, including what is seen in a drop. Its layers lie at z = 0, ordered by height.
    gl_Position = world_to_clip * vec4(world.xy, 0.0, 1.0);
    gl_Position.z = gl_Position.w * (0.99998 - 0.02 * world.z);
#endif
    vec3 to_eye = normalize(eye - world);
    vec3 n = normalize(vec3(rotation * normal.xy, normal.z) + 1e-4);
    int material = int(paint.a);
    color = vec4(0.0, 0.0, 0.0, 1.0);
    shading.y = 0.0;
    if (style > 0) {
        int hash = (material * 7 + style) * 37;
        material = FURNITURE + hash % (RUG - FURNITURE);
        color = (hash / 8) % 5 < style % 4 ? color : vec4(paint.rgb / 255.0 * 0.9, 0.1);
        n *= dot(n, to_eye) < -0.1 ? -1.0 : 1.0;  // many models have inverted faces
        shading.y = 0.12 * float(style % 3) * pow(max(dot(n, normalize(to_eye + vec3(sun.xy * 2.0, 0.5))), 0.0), 12.0);
    }
    shading.x = mix(sun.z * (1.0 + dot(n.xy, sun.xy)), n.z > 0.0 ? 1.0 : 0.5, n.z * n.z);
    // A primitive's faces are flat, so their texture follows them. A mesh's is projected along its own axes.
    float u = style == 0 ? position.x * n.y - position.y * n.x : abs(normal.x) > abs(normal.y) ? position.y : position.x;
    vec2 uv = abs(n.z) > 0.7 ? position.xy : vec2(u, position.z);
    coordinates = vec4(uv * materials[material].x, (world.xy - light_frame.xy) * light_frame.zw);
    surface = vec2(material, materials[material].y);
}
